"""From a game to its values and strategies, with a proven error."""
