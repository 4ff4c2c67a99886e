"""From a split and its predictions to a Result. Nothing here writes a file."""
