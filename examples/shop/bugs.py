"""The mistakes that the variable SHOP_BUG switches on. README.md describes them."""

import os
import sys
from enum import Enum


class Bug(Enum):
    NONE = "none"
    KEY_IN_MEMORY = "key-in-memory"
    NEW_KEY_ON_RETRY = "new-key-on-retry"
    OUTBOX_AFTER_COMMIT = "outbox-after-commit"
    DONE_BEFORE_CHARGE = "done-before-charge"
    TIMEOUT_MEANS_DECLINED = "timeout-means-declined"
    RESTOCKS_TWICE = "restocks-twice"
    ASYNC_COMMIT = "async-commit"


try:
    BUG = Bug(os.environ.get("SHOP_BUG", "none"))
except ValueError as error:
    sys.exit(f"{error}. Choose from: {', '.join(bug.value for bug in Bug)}")
