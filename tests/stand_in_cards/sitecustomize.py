"""Python runs this at its start, so every process of a test sees the same stand-in cards."""

from tests.stand_in_cards.cards import install

install(setattr)
