"""Values over a plate: selecting, assembling and comparing them, and the index maps between plates."""
