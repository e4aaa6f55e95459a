"""Keeps a user's text from forging log lines or steering a terminal."""


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
