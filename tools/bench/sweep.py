"""Times one workload of compare.py under several configs of ours, to choose the library's defaults.

python3 sweep.py 'softmax.*x1024' tile_rows=1,warps=1 tile_rows=4,warps=4
"""

import argparse
import functools
import re
from types import ModuleType

import compare
import ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", help="a regular expression, then its configs; and so on")
    sweeps: dict[str, list[str]] = {}
    for word in parser.parse_args().cases:
        if "=" not in word:
            sweeps[word] = [""]
        elif sweeps:
            sweeps[next(reversed(sweeps))].append(word)
        else:
            parser.error("a regular expression must come before the configs")
    for case in (*compare.memory_cases(), *compare.product_cases(), *compare.attention_cases()):
        title = f"{case.function} {case.label}"
        contenders = {}
        for config in (
            config for pattern, configs in sweeps.items() if re.search(pattern, title) for config in configs
        ):
            fields = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", config)}
            module = contenders[config or "default"] = ModuleType(config)
            setattr(module, case.function, functools.partial(getattr(ours, case.function), **fields))
        for config, rate in compare.measure(case, contenders).items() if contenders else ():
            print(f"{title:32}{config:64}{rate:>10}", flush=True)


if __name__ == "__main__":
    main()
