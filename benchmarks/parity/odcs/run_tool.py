"""A script for datacontract-cli's environment: it tests the contracts that a JSON file lists, and prints results."""

import json
import sys
from importlib import import_module
from pathlib import Path

duckdb = import_module("duckdb")
DataContract = import_module("datacontract.data_contract").DataContract

found = []
for test in json.loads(Path(sys.argv[1]).read_text()):
    # datacontract-cli checks no types on Parquet files, so the tables are copied into the contract's DuckDB database.
    with duckdb.connect(Path(test["contract"]).with_suffix(".duckdb")) as database:
        for name, path in test["tables"].items():
            database.read_parquet(path).create(name)
    run = DataContract(data_contract_file=test["contract"], inline_references=False).test()
    fields = {"type", "model", "field", "qualityId", "result", "reason"}
    found.append([check.model_dump(mode="json", include=fields) for check in run.checks])
print(json.dumps(found))
