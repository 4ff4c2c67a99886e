"""Report generators: the protocol, and one loader per kind of checkpoint."""
