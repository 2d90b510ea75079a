"""Models made of models, of which a hidden chain says which one chooses."""
