"""`python -m bulkhead.mini_swe_agent.swebench` is `mini-extra swebench`, with each instance in a sandbox."""

from ._batch import adapt

__all__ = ["main"]


def main() -> None:
    from minisweagent.run.benchmarks import swebench

    adapt(swebench)
    swebench.app()


if __name__ == "__main__":
    main()
