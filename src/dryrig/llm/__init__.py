"""The scripted model and the wire formats that it speaks."""
