"""The labelling page: a folder of pictures, its table of labels, and a local server for both."""
