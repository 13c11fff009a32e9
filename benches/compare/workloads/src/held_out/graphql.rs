//! `apollo-compiler`, as a linter: a GraphQL schema and queries are parsed and validated, and each
//! mistake is reported. An operation is one type with its query.

use std::hint::black_box;

use apollo_compiler::{ExecutableDocument, Schema};

use crate::Load;
use crate::random::Random;

const TYPES: usize = 500;
/// One query in so many asks for a field that does not exist.
const MISTAKE_EVERY: usize = 25;

/// A schema whose types refer to each other at random, and a query for each type.
fn documents(random: &mut Random) -> (String, String) {
    let (mut schema, mut queries) = ("interface Node { id: ID! }\n".to_owned(), String::new());
    for index in 0..TYPES {
        let fields: Vec<_> = (0..random.between(2, 12)).map(|n| format!("field{n}")).collect();
        let declared: String = fields.iter().map(|name| format!("{name}: String ")).collect();
        let (selected, other) = (fields.join(" "), random.below(TYPES));
        let mistake = if index % MISTAKE_EVERY == 0 { "missing" } else { "" };
        schema += &format!(
            "\"A record of kind {index}.\" type Type{index} implements Node {{ id: ID! {declared}\
             related(first: Int = 10, after: String): [Type{other}!]! }}\n\
             {}type Query {{ get{index}(id: ID!): Type{index} }}\n",
            if index == 0 { "" } else { "extend " }
        );
        queries += &format!(
            "query Get{index}($id: ID!, $count: Int) {{ get{index}(id: $id) {{ ...Fields{index} \
             related(first: $count) {{ id ...Fields{other} }} {mistake} }} }}\n\
             fragment Fields{index} on Type{index} {{ id {selected} }}\n"
        );
    }
    (schema, queries)
}

pub fn run(load: Load) -> usize {
    load.on_each_thread(|index| {
        let (schema, queries) = documents(&mut Random::new(index));
        let repetitions = load.share(8);
        for _ in 0..repetitions {
            let schema = Schema::parse_and_validate(black_box(&schema), "schema").unwrap();
            let checked = ExecutableDocument::parse_and_validate(&schema, &queries, "queries");
            let mistakes = checked.expect_err("no mistake was found").errors;
            assert_eq!(mistakes.len(), TYPES / MISTAKE_EVERY, "{mistakes}");
        }
        repetitions * TYPES
    })
}
