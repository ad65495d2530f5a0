//! Saga timeouts: the reports that endpoints send, the rule that folds them, and the requests that go back.
