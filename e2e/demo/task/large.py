import os
import random

from stats import median

count = int(os.environ["COUNT"])
print(f"the median of {count} numbers is {median([random.random() for _ in range(count)]):.2f}")
