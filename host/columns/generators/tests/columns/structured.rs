use proptest::prelude::*;
use serde_json::{Value, json};
use warpline_core::{DataType, Reason};

use crate::support::{Column, Job, Script, refusal};

fn structured(schema: Value) -> Column {
    Job::retrying(0, 0)
        .chat("llm-structured", json!({"output_format": schema}))
        .unwrap()
}

fn person() -> Value {
    json!({
        "type": "object",
        "properties": {"age": {"type": "integer"}, "height": {"type": "number", "default": 1}},
        "required": ["age"],
    })
}

#[tokio::test]
async fn json_is_read_bare_or_fenced_and_repaired() {
    let column = structured(json!({"type": "object"}));
    for text in [
        "{\"a\":1}",
        "```json\n{\"a\":1}\n```",
        "Sure:\n```\n{\"a\":1}\n```",
        "```json\n[0]\n```\n```json\n{\"a\":1}\n```\n```\nnote\n```",
        "```json\n{'a': 1, /* one */}\n```",
    ] {
        assert_eq!(column.reading(text).await, Ok(json!({"a": 1})), "{text}");
    }
    let holds_fence = json!({"a": "Run:\n```bash\nls\n```"});
    for text in [
        format!("{holds_fence}"),
        format!("```json\n{holds_fence:#}\n```"),
    ] {
        assert_eq!(column.reading(&text).await.as_ref(), Ok(&holds_fence));
    }
    let deep = format!("```json\n{}\n```", "[".repeat(1000));
    for text in [
        deep.clone(),
        deep.replace('[', "[[[[[[[[[["),
        deep.replace('[', "{a:"),
    ] {
        assert!(column.reading(&text).await.is_err());
    }
}

#[tokio::test]
async fn native_mode_is_opt_in_and_still_validated() {
    for native in [false, true] {
        let keys = json!({"output_format": person(), "native_structured_output": native});
        let column = Job::retrying(1, 0).chat("llm-structured", keys).unwrap();
        let script = Script::saying(&["{\"age\": \"forty\"}", "About forty."]);
        let failure = column.row(json!({}), &script).await.unwrap_err();
        assert_eq!(failure.reason, Reason::InvalidReply);
        assert!(failure.message.contains("About forty."), "{failure}");
        assert_eq!(script.chats()[0].response_schema, native.then(person));
        let tagged = format!("<response_schema>\n{}\n</response_schema>", person());
        assert!(script.last_words(0).contains(&tagged));
        let correction = script.last_words(1);
        assert!(
            correction.contains("at $/age: \"forty\" is not of type \"integer\""),
            "{correction}"
        );
    }
}

#[tokio::test]
async fn values_take_the_schemas_types_and_defaults_stay_unfilled() {
    let column = structured(person());
    let expected = DataType::object([("age", DataType::Int), ("height", DataType::Float)]);
    assert_eq!(
        column.generator.description().outputs[0].field().data_type,
        expected
    );
    let value = column
        .reading("{\"age\": 40.0, \"height\": 2}")
        .await
        .unwrap();
    assert_eq!(value.to_string(), "{\"age\":40,\"height\":2.0}");
    assert_eq!(column.reading("{\"age\": 4}").await, Ok(json!({"age": 4})));
    assert!(column.reading("{\"age\": 1e40}").await.is_err());
}

#[tokio::test]
async fn undeclared_properties_go_unless_the_schema_allows_them() {
    let column = structured(json!({
        "$defs": {"point": {"properties": {"x": {}}, "additionalProperties": false}},
        "properties": {
            "points": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/point"}, {"type": "null"}]}},
            "bare": {"type": "object"},
            "open": {"properties": {"x": {}}, "additionalProperties": true},
            "by_name": {"type": "object", "additionalProperties": {"$ref": "#/$defs/point"}},
            "both": {"allOf": [{"$ref": "#/$defs/point"}]},
            "child": {"$ref": "#"},
        },
    }));
    let (loose, tight) = (json!({"x": 1, "y": 2}), json!({"x": 1}));
    let reply = json!({
        "points": [loose, null], "bare": loose, "open": loose, "by_name": {"a": loose},
        "both": loose, "child": {"both": loose, "z": 3}, "z": 3,
    });
    let expected = json!({
        "points": [tight, null], "bare": loose, "open": loose, "by_name": {"a": tight},
        "both": tight, "child": {"both": tight},
    });
    assert_eq!(column.reading(&reply.to_string()).await, Ok(expected));
    assert_eq!(column.reading("{}").await, Ok(json!({})));
    assert!(column.reading("{\"type\": \"object\"}").await.is_err());
}

#[tokio::test]
async fn a_required_property_may_be_declared_in_another_branch_or_allowed_unnamed() {
    for schema in [
        json!({"properties": {"a": {}}, "anyOf": [{"required": ["a"]}]}),
        json!({"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}, "required": ["a"]}]}),
        json!({"properties": {"b": {}}, "additionalProperties": true, "required": ["a"]}),
        json!({"type": "object", "required": ["a"]}),
    ] {
        let value = structured(schema).reading("{\"a\": 1}").await;
        assert_eq!(value, Ok(json!({"a": 1})));
    }
}

#[tokio::test]
async fn a_schema_that_only_refers_to_itself_ends() {
    let column = structured(json!({"allOf": [{"$ref": "#"}], "type": "object"}));
    assert_eq!(column.reading("{\"a\": 1}").await, Ok(json!({"a": 1})));
}

#[tokio::test]
async fn an_echo_or_an_object_that_would_be_emptied_is_in_the_wrong_form() {
    let schema = json!({"title": "Listing", "properties": {"title": {"type": "string"}, "seller": {"properties": {"name": {}}}}});
    let column = structured(schema.clone());
    for reply in [
        schema,
        json!({"title": "Stool", "seller": {"full_name": "Ada"}}),
    ] {
        let failure = column.reading(&reply.to_string()).await.unwrap_err();
        assert_eq!(failure.reason, Reason::InvalidReply);
    }
}

#[tokio::test]
async fn formats_are_checked() {
    for (format, right, wrong) in [
        ("date", "2024-02-29", "2023-02-29"),
        ("date-time", "2024-02-29T08:30:00+01:00", "2024-02-29"),
        ("date-time", "2024-02-29T08:30:00", "2024-02-29T25:30:00"),
        ("time", "08:30:00", "half past eight"),
        ("email", "ada@example.com", "ada"),
        ("uuid4", "6f1c2a90-3b4d-4e5f-8a6b-7c8d9e0f1a2b", "6f1c2a90"),
    ] {
        let column = structured(json!({"type": "string", "format": format}));
        assert_eq!(
            column.reading(&json!(right).to_string()).await,
            Ok(right.into())
        );
        assert!(
            column.reading(&json!(wrong).to_string()).await.is_err(),
            "{wrong}"
        );
    }
    let unknown = structured(json!({"type": "string", "format": "colour"}));
    assert_eq!(unknown.reading("\"red\"").await, Ok("red".into()));
}

#[tokio::test]
async fn a_decimal_is_a_number_within_its_bounds() {
    let number_or = |pattern| json!([{"type": "number", "minimum": 0}, {"type": "string", "pattern": pattern}, {"type": "null"}]);
    for pattern in [
        r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d{0,2}0*$",
        r"^[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)$",
    ] {
        let column = structured(json!({"type": "array", "items": {"anyOf": number_or(pattern)}}));
        let prices = column.reading(r#"[12.5, "19.90", "+.5", null]"#).await;
        assert_eq!(prices, Ok(json!([12.5, 19.9, 0.5, null])));
        for wrong in [r#"["-1"]"#, r#"["free"]"#, r#"["12345678901234567.89"]"#] {
            assert!(column.reading(wrong).await.is_err(), "{wrong}");
        }
    }
    let no_decimal = structured(json!({"anyOf": number_or(r"^[+-]?(?:\d+%|\d+)$")}));
    assert_eq!(no_decimal.reading("\"05\"").await, Ok("05".into()));
}

#[tokio::test]
async fn a_wrong_leaf_under_a_recursive_schema_is_refused_whatever_the_combiner() {
    let node = json!({"$ref": "#"});
    let kinds = |op: fn(char) -> Value| {
        let kind = |name| json!({"properties": {"arg": node, "op": op(name)}});
        Value::from_iter("abcdef".chars().map(kind))
    };
    let (named, alike) = (kinds(|name| json!({"const": name})), kinds(|_| json!({})));
    let tree = |leaf| {
        format!(
            "{}{leaf}{}",
            r#"{"op":"a","arg":"#.repeat(30),
            "}".repeat(30)
        )
    };
    for mut schema in [
        json!({"anyOf": named}),
        json!({"oneOf": named}),
        json!({"anyOf": alike}),
        json!({"allOf": alike}),
        json!({"anyOf": named, "unevaluatedProperties": false}),
    ] {
        schema["type"] = "object".into();
        let column = structured(schema.clone());
        let failure = column.reading(&tree("7")).await.unwrap_err();
        assert!(
            failure.message.contains("does not fit"),
            "{schema}: {failure}"
        );
        let right = column.reading(&tree(r#"{"op":"b"}"#)).await;
        assert!(right.is_ok(), "{schema}: {right:?}");
    }
}

#[test]
fn unusable_schemas_are_refused_before_the_run() {
    let deep = (0..60).fold(json!({}), |inner, _| json!({"properties": {"a": inner}}));
    let doubling: Value = (0..25)
        .map(|n| {
            let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
            (n.to_string(), json!({"allOf": [next, next]}))
        })
        .collect();
    for (schema, expected) in [
        (
            json!({"$ref": "https://schemas.invalid/a.json"}),
            "never fetched",
        ),
        (
            json!({"$ref": "file:///no/such/schema.json"}),
            "never fetched",
        ),
        (json!({"$ref": "#/$defs/absent"}), "leads nowhere"),
        (
            json!({"properties": {"a": {"type": "strin"}}}),
            "output_format.properties.a.type: not a valid",
        ),
        (
            json!({"properties": {"name": {}}, "required": ["nmae"]}),
            "`nmae` is required but not declared",
        ),
        (
            json!({
                "$defs": {"pet": {"properties": {"name": {}}, "required": ["age"]}},
                "properties": {"pets": {"items": {"$ref": "#/$defs/pet"}}},
            }),
            "`age` is required but not declared",
        ),
        (deep, "more than 100 levels"),
        (json!({"$defs": doubling}), "more than 1000000 parts"),
    ] {
        let refusal =
            refusal(Job::default().chat("llm-structured", json!({"output_format": schema})));
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[tokio::test]
async fn a_judge_matches_options_loosely_and_keeps_the_case_of_names() {
    let scores = json!([
        {"name": "Clarity", "description": "Easy to read?", "options": {"1": "murky", "4": "clear"}},
        {"name": "tone", "description": "Kind?", "options": {"Warm": "yes", "curt": "no"}},
    ]);
    let column = Job::retrying(0, 0)
        .chat("llm-judge", json!({"scores": scores}))
        .unwrap();
    let verdict = |clarity: Value, tone: &str| json!({"Clarity": {"reasoning": "r", "score": clarity}, "tone": {"reasoning": "r", "score": tone}});
    for clarity in [json!(4), json!(4.0), json!(" 4 ")] {
        let value = column.reading(&verdict(clarity, " WARM").to_string()).await;
        assert_eq!(value, Ok(verdict(json!("4"), "Warm")));
    }
    let script = Script::saying(&[&verdict(json!(3), "curt").to_string()]);
    assert_eq!(
        column.row(json!({}), &script).await.unwrap_err().reason,
        Reason::InvalidReply
    );
    let prompt = script.last_words(0);
    assert!(
        ["\"Clarity\"", "Easy to read?", "4: clear"]
            .iter()
            .all(|part| prompt.contains(part))
    );

    let twice = json!({"scores": [scores[0], scores[0]]});
    let refusal = refusal(Job::default().chat("llm-judge", twice));
    assert!(
        refusal.starts_with("scores[1].name: two scores"),
        "{refusal}"
    );
}

#[tokio::test]
async fn a_score_of_dtype_int_is_a_number() {
    let judge = |options| {
        let score =
            json!({"name": "fit", "description": "Apt?", "options": options, "dtype": "int"});
        Job::default().chat("llm-judge", json!({"scores": [score]}))
    };
    let column = judge(json!({"-1": "no", "4": "yes"})).unwrap();
    let verdict = |score| json!({"fit": {"reasoning": "r", "score": score}});
    for score in [json!(4), json!(4.0), json!(" 4 ")] {
        assert_eq!(
            column.reading(&verdict(score).to_string()).await,
            Ok(verdict(json!(4)))
        );
    }
    assert!(refusal(judge(json!({"1.5": "fair"}))).contains("no whole number"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_reply_gives_an_object_or_an_invalid_reply(
        body in r#"([{}\[\]:,"'\\/*#`\n .eu0-2a+é“😀()-]|```|None|\\ud83d){0,24}"#
    ) {
        static COLUMN: std::sync::LazyLock<Column> =
            std::sync::LazyLock::new(|| structured(json!({"type": "object"})));
        match futures::executor::block_on(COLUMN.reading(&format!("```json\n{body}\n```"))) {
            Ok(value) => prop_assert!(value.is_object()),
            Err(failure) => prop_assert_eq!(failure.reason, Reason::InvalidReply),
        }
    }
}
