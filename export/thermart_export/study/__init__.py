"""The paper's comparison of four methods, with the controls that it lacks."""
