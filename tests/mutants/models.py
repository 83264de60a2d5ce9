"""The state machine that every node builds from the log, for each model."""

from switches import fires
from wire import MISMATCH, REFUSED, Rejected

# What Refute's `ledger` workload assumes by default.
ACCOUNTS = {f"a{number}": 100 for number in range(1, 6)}


def is_write(op):
    if op["op_type"] == "txn":
        return any(step[0] == "append" for step in op["input"])
    return op["op_type"] not in ("read", "get")


class State:
    def __init__(self, model):
        self.model = model
        self.values = {}

    def get(self, key):
        empty = {"register": None, "kv": "", "counter": 0, "ledger": ACCOUNTS}
        return self.values.get(key, empty.get(self.model, []))

    def check(self, op):
        """Rejects a write whose condition does not hold, before it is logged."""
        value, given = self.get(op["key"]), op["input"]
        differs = op["op_type"] == "cas" and value != given[0]
        if differs and not fires("cas-ignores-the-old-value"):
            raise Rejected(MISMATCH)
        if op["op_type"] == "transfer" and value[given["from"]] < given["amount"]:
            raise Rejected(REFUSED)

    def apply(self, op):
        """Gives the output. Values are replaced, never changed, so an output stays as it was."""
        if op["op_type"] == "txn":
            return self.transact(op["input"])
        value = self.get(op["key"])
        if is_write(op):
            self.values[op["key"]], output = self.change(value, op)
            return output
        if self.model == "log":
            return list(enumerate(value))[op["input"] :]
        return value

    def change(self, value, op):
        """Gives the key's new value, and the output."""
        given = op["input"]
        match self.model, op["op_type"]:
            case _, "write" | "put":
                return given, None
            case _, "cas":
                return given[1], None
            case ("counter", "add") | ("kv", "append"):
                return value + given, None
            case "log", "append":
                return [*value, given], len(value)
            case _, "add" | "enqueue":
                return [*value, given], None
            case _, "dequeue":
                kept = fires("dequeue-keeps-the-element", value)
                return value if kept else value[1:], value[0] if value else None
            case _, "drain":
                return [], value
            case _, "transfer":
                balances = dict(value)
                balances[given["from"]] -= given["amount"]
                if not fires("loses-a-credit", value is ACCOUNTS):
                    balances[given["to"]] += given["amount"]
                return balances, None
        raise ValueError(f"the model {self.model} has no operation {op['op_type']}")

    def transact(self, steps):
        output, has_appended = [], False
        for function, key, value in steps:
            if function != "append":
                value = self.get(key)
            elif not fires("tears-transactions", has_appended):
                self.values[key] = [*self.get(key), value]
                has_appended = True
            output.append([function, key, value])
        return output
