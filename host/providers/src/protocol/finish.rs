//! Why a model stopped writing, in the words of any provider.

use crate::fault::Fault;

/// Whether a token cap cut the reply off. A reason that is not known to be good is a fault, since
/// servers keep adding names for a reply that they gave up on, and send it with a 200.
pub(super) fn is_truncated(reason: Option<&str>) -> Result<bool, Fault> {
    let reason = reason.unwrap_or_default();
    // Gemini adds a detail, as in `content_filter: RECITATION`.
    let name = reason.split(':').next().unwrap_or_default();
    match name.trim().to_ascii_lowercase().as_str() {
        "" | "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "complete"
        | "completed" | "tool_calls" | "tool_call" | "tool_use" | "function_call" => Ok(false),
        "length"
        | "max_tokens"
        | "max_output_tokens"
        | "model_length"
        | "model_context_window_exceeded" => Ok(true),
        "refusal" => Err(Fault::withheld("the model refused")),
        "content_filter"
        | "content_filtered"
        | "guardrail_intervened"
        | "sensitive"
        | "safety"
        | "recitation"
        | "prohibited_content"
        | "blocklist"
        | "spii" => Err(Fault::withheld("its content filter stopped the reply")),
        _ => Err(Fault::unfinished(format!(
            "its finish reason is `{reason}`"
        ))),
    }
}
