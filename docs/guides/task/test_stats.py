import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_even(self) -> None:
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
