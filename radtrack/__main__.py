from radtrack.cli import main

main()
