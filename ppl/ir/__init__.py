"""The intermediate representation. It imports no other stage."""
