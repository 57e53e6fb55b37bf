"""The demo's input: a made-up shop whose habits drift with the seasons, and its power cuts."""

from collections.abc import Iterator
from itertools import count
from math import cos, tau
from random import Random

ShopBatch = list[list[str]]

BATCH_SIZE = 500
YEAR_BATCHES = 120

# Products that anyone may pick up, the most popular first.
STAPLES = (
    *("milk", "bread", "bananas", "eggs", "coffee", "apples", "cheese", "butter", "tomatoes"),
    *("yoghurt", "rice", "onions", "chocolate", "tea", "carrots", "soap", "honey", "lemons"),
)
# Products bought together, and the point in the year, from 0 to 1, when that is most common.
HABITS = {
    ("pasta", "tomatoes", "basil", "parmesan"): 0.0,
    ("strawberries", "cream"): 0.15,
    ("charcoal", "sausages", "buns", "beer"): 0.3,
    ("tortillas", "avocados", "limes"): 0.45,
    ("flour", "butter", "apples", "cinnamon"): 0.6,
    ("leeks", "potatoes", "stock"): 0.75,
    ("tea", "honey", "lemons", "tissues"): 0.9,
}
PEAK_HABIT_SHARE = 0.16

POWER_CUT = ("batteries", "candles", "torch")
POWER_CUT_SHARE = 0.08
POWER_CUT_BATCHES = range(15, 21)  # of each half year, counted from 1 as slides are


def batches(seed: int) -> Iterator[ShopBatch]:
    random = Random(seed)
    for number in count(1):
        yield [_basket(random, number) for _ in range(BATCH_SIZE)]


def _basket(random: Random, batch: int) -> list[str]:
    basket = [item for rank, item in enumerate(STAPLES) if random.random() < 0.9 / (rank + 4)]
    for products, peak in HABITS.items():
        season = (1 + cos(tau * (batch / YEAR_BATCHES - peak))) / 2
        if random.random() < PEAK_HABIT_SHARE * season:
            basket += products
    if batch % (YEAR_BATCHES // 2) in POWER_CUT_BATCHES and random.random() < POWER_CUT_SHARE:
        basket += POWER_CUT
    return basket
