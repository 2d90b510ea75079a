"""Responses beside the choice: its time, and continuous read-outs."""
