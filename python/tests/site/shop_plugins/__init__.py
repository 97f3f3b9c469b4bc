"""A package of Data Designer plugins, which is installed by putting its parent on the path."""
