"""Exact itemset mining on arrays: no Kafka and no clock. Start reading at `miner`."""
