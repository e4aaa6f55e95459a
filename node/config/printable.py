"""Keeps a sender's text from forging log lines or steering a terminal."""


def printable(text: str) -> str:
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )
