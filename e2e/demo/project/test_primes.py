import unittest

from primes import primes_below


class PrimesTest(unittest.TestCase):
    def test_first_few(self):
        self.assertEqual(list(primes_below(12)), [2, 3, 5, 7, 11])

    def test_none_below_two(self):
        self.assertEqual(list(primes_below(2)), [])

    def test_count(self):
        self.assertEqual(len(list(primes_below(10_000))), 1229)
