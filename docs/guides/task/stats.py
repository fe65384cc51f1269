def median(values: list[float]) -> float:
    return sorted(values)[len(values) // 2]
