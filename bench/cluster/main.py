"""Measures tailfit on the testbed. Run it where kubectl and the Services' addresses both work."""

import argparse
from collections.abc import Callable

import accuracy
import check
import check_news
import check_operator
import competing
import containers
import crash_loops
import duel
import faults
import full_node
import hanging
import hotrod
import leak
import many
import news_accuracy
import news_duel
import news_operator
import news_patches
import news_plans
import node_count
import patches
import plans
import pool
import pool_accuracy
import scan
import services
import shop
import throttled
import upgrade
from store import FOLDER

PICTURE = FOLDER / "predicted-against-measured.svg"
PARTS: dict[str, Callable[[], None]] = {
    "accuracy": lambda: accuracy.report(PICTURE),
    "news-accuracy": news_accuracy.report,
    "news-patches": news_patches.report,
    "news-duel": news_duel.report,
    "news-operator": news_operator.report,
    "news-plans": news_plans.report,
    "check-news": check_news.check_news,
    "scan": scan.report,
    "node-count": node_count.report,
    "throttled": throttled.report,
    "plans": plans.report,
    "hotrod": lambda: hotrod.report(requests=100),
    "short-hotrod": lambda: hotrod.report(requests=10),
    "check": check.run,
    "check-operator": check_operator.run,
    "check-full-node": full_node.check_full_node,
    "check-patches": patches.check_patches,
    "check-shards": check_operator.check_shards,
    "check-upgrade": upgrade.check_upgrade,
    "check-hanging": hanging.check_hanging,
    "competing": competing.report,
    "duel": duel.report,
    "faults": faults.report,
    "pool": pool.report,
    "pool-accuracy": pool_accuracy.report,
    "check-pool": pool.check_pool,
    "containers": containers.record,
    "services": services.record,
    "check-crash-loops": crash_loops.check_crash_loops,
    "check-failures": leak.check_failures,
    "many": many.report,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    part = PARTS[parser.parse_args().part]
    FOLDER.mkdir(parents=True, exist_ok=True)
    try:
        part()
    finally:
        shop.apply(None)


if __name__ == "__main__":
    main()
