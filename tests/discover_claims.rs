//! Which of an application's sentences `discover` takes for claims.

use serde_json::{Value, json};

use crate::support::Sandbox;

/// What `discover` says of each sentence: null if it is no claim.
fn discovered(sentences: &[&str]) -> Vec<Value> {
    let sandbox = Sandbox::new();
    for (index, sentence) in sentences.iter().enumerate() {
        sandbox.write(&format!("{index}.md"), sentence);
    }
    let found = sandbox.refute(&["discover", "--json"]).exited(0).json();
    let claims = found["claims"].as_array().unwrap();
    let of_file = |index| claims.iter().find(|it| it["file"] == format!("{index}.md"));
    (0..sentences.len())
        .map(|index| of_file(index).cloned().unwrap_or_default())
        .collect()
}

#[track_caller]
fn assert_invariants(category: &str, sentences: &[&str]) {
    let suggestion = json!({"model": "custom", "checker": "invariant"});
    let wrong: Vec<_> = (sentences.iter().zip(discovered(sentences)))
        .filter(|(_, claim)| claim["category"] != category || claim["suggestion"] != suggestion)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn an_effect_that_happens_once_is_a_claim_of_idempotency() {
    assert_invariants(
        "idempotency",
        &[
            "A customer is not billed twice.",
            "An order is charged exactly once.",
            "If its card is good, it is charged exactly once.",
            "Your card is only charged once, even if you retry.",
            "You won’t be charged more than once.",
            "We never charge a card\ntwice.",
            "We bill each order only once.",
            "A coupon can be redeemed at most once per account.",
            "Retries do **not** cause duplicate payments.",
            "We guarantee that nobody is double-charged.",
        ],
    );
}

#[test]
fn a_bound_or_a_sum_is_a_claim_of_safety() {
    assert_invariants(
        "safety",
        &[
            "Stock never goes negative.",
            "The counter cannot drop below zero.",
            "A wallet's balance is never negative.",
            "No account is ever overdrawn.",
            "Inventory is always non-negative.",
            "There is no double booking.",
            "Tickets are NEVER oversold.",
            "The lock prevents overbooking.",
            "Refunds never exceed the original charge.",
            "The balances add up.",
            "Debits and credits always sum to zero.",
            "The invoice total must equal the sum of its lines.",
            "Money is neither created nor destroyed.",
            "No two guests get the same room.",
            "Every shipment has exactly one payment.",
        ],
    );
}

#[test]
fn what_must_happen_in_the_end_is_a_claim_of_liveness() {
    assert_invariants(
        "liveness",
        &[
            "Every order is eventually shipped.",
            "A failed booking will eventually be refunded.",
            "Each saga eventually ends.",
            "All receipts are emailed within 5 minutes.",
            "An order is never stuck in checkout.",
        ],
    );
}

#[test]
fn the_same_words_without_a_promise_are_no_claim() {
    let sentences = [
        "You are billed once a month.",
        "Teams are billed once per year.",
        "Reports are not sent more than once a day.",
        "The card is charged once the parcel leaves.",
        "Run the installer once.",
        "Click twice to open the order.",
        "Do not send the form twice.",
        "Why was I not refunded after being charged twice?",
        "If the key is not set you may be charged twice.",
        "A customer was charged twice last week.",
        "The timeout must not be negative.",
        "A negative offset counts from the end.",
        "The balance can go negative.",
        "The form does not prevent double booking.",
        "Airlines routinely oversell their flights.",
        "Small payments add up quickly.",
        "The title must not exceed 80 characters.",
        "Each amount is a double.",
    ];
    let found = discovered(&sentences);
    let found: Vec<_> = found.iter().filter(|it| !it.is_null()).collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_claim_that_a_built_in_model_states_gets_no_suggestion() {
    let (sentences, categories): (Vec<_>, Vec<_>) = [
        ("Each message is delivered exactly once.", "idempotency"),
        ("All replicas eventually agree.", "liveness"),
        ("No two nodes hold the same lock.", "safety"),
        ("For payments the p99 never exceeds 50 ms.", "performance"),
    ]
    .into_iter()
    .unzip();
    for (claim, category) in discovered(&sentences).iter().zip(categories) {
        assert_eq!(claim["category"], category, "{claim}");
        assert_eq!(claim.get("suggestion"), None, "{claim}");
    }
}

#[test]
fn a_person_sees_the_suggestion_beside_the_sentence() {
    let sandbox = Sandbox::new();
    sandbox.write("README.md", "Stock never goes negative.");
    let shown = sandbox.refute(&["discover"]).exited(0).stdout;
    let line = "README.md:1  [safety; try model `custom`, checker `invariant`]  Stock never goes";
    assert!(shown.contains(line), "{shown}");
}
