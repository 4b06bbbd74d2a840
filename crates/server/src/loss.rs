//! What a deployment and a pull request's job have in common when their worker is lost.

/// A plan that kills its workers must not go round all of them for ever.
pub(crate) const LOSS_LIMIT: u32 = 10;

/// Tells the user what became of an apply that was cut off.
pub(crate) fn what_was_recovered(is_recovered: bool, in_doubt: &[String]) -> String {
    match (is_recovered, in_doubt) {
        (false, _) => "What it did is in its journal, which the next run puts in the state.".into(),
        (true, []) => "What it did is in the state, and no operation is in doubt.".into(),
        (true, all) => format!(
            "What it finished is in the state. These operations are in doubt: {}.",
            all.join(", ")
        ),
    }
}
