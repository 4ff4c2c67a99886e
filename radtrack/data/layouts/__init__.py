"""A reader for each layout in which datasets are published. Each gives a Listing."""
