//! The fixed words of a result.

use refute_history::named_enum;

named_enum! {
    /// What became of a scenario, an arm or a claim. The weakest comes first.
    Verdict {
        FailReproducible = "FAIL-reproducible",
        FailNondeterministic = "FAIL-nondeterministic",
        InconclusiveEnv = "INCONCLUSIVE-env",
        InconclusiveFaultNotProven = "INCONCLUSIVE-fault-not-proven",
        InconclusiveOracleTooWeak = "INCONCLUSIVE-oracle-too-weak",
        PartialSurface = "PARTIAL-surface",
        PartialModel = "PARTIAL-model",
        PassSmoke = "PASS-smoke",
        PassHardening = "PASS-hardening",
    }
}

impl Verdict {
    /// How it counts when nothing else was expected.
    pub fn standing(self) -> Standing {
        use Verdict::*;
        match self {
            FailReproducible | FailNondeterministic => Standing::Failure,
            InconclusiveEnv | InconclusiveFaultNotProven | InconclusiveOracleTooWeak => {
                Standing::Inconclusive
            }
            PartialSurface | PartialModel => Standing::Partial,
            PassSmoke | PassHardening => Standing::Pass,
        }
    }

    /// Whether the claim was put to a full test, whichever way that went.
    pub fn is_decisive(self) -> bool {
        matches!(self.standing(), Standing::Pass | Standing::Failure)
    }
}

named_enum! {
    /// How a scenario counts towards the run's verdict. The worst comes first.
    Standing {
        Failure = "failure",
        Inconclusive = "inconclusive",
        Partial = "partial",
        NotRun = "not-run",
        /// `--scenario` or `--shard` left it out.
        LeftOut = "left-out",
        Pass = "pass",
    }
}

named_enum! {
    RunVerdict {
        Fail = "FAIL",
        Blocked = "BLOCKED",
        Inconclusive = "INCONCLUSIVE",
        DoneWithConcerns = "DONE_WITH_CONCERNS",
        Done = "DONE",
    }
}

named_enum! {
    /// The first layer that failed.
    Blame {
        Sut = "SUT",
        Harness = "harness",
        Checker = "checker",
        Environment = "environment",
    }
}

named_enum! {
    /// What a pass may rest on alone.
    Narrowness {
        OneFaultKind = "one-fault-kind",
        OneFailover = "one-failover",
        SymmetricPartitions = "symmetric-partitions",
    }
}
