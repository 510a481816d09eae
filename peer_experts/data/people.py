"""The invented directory: people, each with a city, a profession, an instrument and a hobby."""

import itertools

import numpy as np
import pandas as pd

from common.study import stream
from peer_experts.recipe import DirectorySettings

FIRST = """Adra Belen Corin Dalia Edrin Fenna Galen Halia Ilan Jorun Kesia Lorin Mirel Nadim Orla
Pavo Quilla Renko Selka Tavin Ulma Varen Wenna Yorin Zelia Anwar Brisa Cedra Doran Elsin Farid
Greta Hanno Isaura Joren Kaleo Liora Marek Nessa Oskar"""
LAST = """Ashvane Brindel Corvath Dunmere Elkhorn Farrowby Glenmar Harwick Isling Jessamy Kestrin
Lowmoor Marrick Northam Oakvell Pellam Quarrin Rookby Selwick Tarnow Underby Vellan Wexmoor Yarrin
Zandor Aldwick Birchell Crowmar Denholt Everly Foxmere Grimmel Hollin Ivers Kilbrook Lanmere
Mossgrove Nettle Orrick Prewitt"""
VALUES = {
    "city": """Lisbon Oslo Cairo Lima Dublin Vienna Prague Nairobi Seoul Toronto Madrid Athens
    Helsinki Warsaw Denver Boston Osaka Mumbai Sydney Zurich Naples Krakow Havana Quito Manila
    Jakarta Ankara Glasgow Geneva Seattle Dakar Riga""",
    "profession": """architect baker carpenter dentist engineer farmer geologist historian judge
    librarian mechanic nurse optician pilot plumber surgeon tailor teacher translator veterinarian
    welder accountant barber chemist electrician firefighter journalist lawyer pharmacist surveyor
    butcher economist""",
    "instrument": """violin cello piano flute oboe clarinet trumpet trombone tuba harp guitar banjo
    drums saxophone accordion bassoon viola ukulele mandolin harmonica organ piccolo marimba sitar
    bagpipes lute cornet xylophone harpsichord recorder zither tambourine""",
    "hobby": """chess hiking knitting pottery sailing cycling gardening fishing archery painting
    origami juggling rowing climbing skating surfing camping fencing bowling quilting calligraphy
    birdwatching kayaking beekeeping skiing swimming astronomy photography running dancing
    embroidery snorkeling""",
}
FIELDS = tuple(VALUES)


def names(settings: DirectorySettings) -> list[str]:
    """The directory's people, then strangers whose names are made of the same parts."""
    all_names = [" ".join(pair) for pair in itertools.product(FIRST.split(), LAST.split())]
    return stream(settings.seed, "names").permutation(all_names).tolist()


def directory(settings: DirectorySettings) -> pd.DataFrame:
    """The facts, with a row for each person by name. A field's values are used equally often."""
    columns = {
        field: stream(settings.seed, "values", field).permutation(
            np.resize(values.split()[: settings.values], settings.people)
        )
        for field, values in VALUES.items()
    }
    return pd.DataFrame(columns, index=names(settings)[: settings.people])
