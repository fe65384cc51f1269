def primes_below(limit):
    candidates = [True] * limit
    for n in range(2, limit):
        if candidates[n]:
            yield n
            for multiple in range(n * n, limit, n):
                candidates[multiple] = False


if __name__ == "__main__":
    import sys

    print(sum(1 for _ in primes_below(int(sys.argv[1]))), "primes")
