"""SigLIP 2, which embeds crops and phrases in one space. It gives the second look, and names base data."""
