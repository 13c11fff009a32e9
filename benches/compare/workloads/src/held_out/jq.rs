//! `jaq`, a query engine for JSON: orders are parsed, joined with their items, grouped and added
//! up. An operation is one order.

use std::hint::black_box;

use jaq_core::load::{Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Vars, data, unwrap_valr};
use jaq_json::{Val, read};

use crate::Load;
use crate::random::Random;

const ORDERS: usize = 4000;
const QUERY: &str = r#"
    def sum: reduce .[] as $one (0; . + $one);
    [.[] | {customer} + .items[] | .label = "\(.customer)/\(.article)"]
    | group_by(.customer)
    | map({customer: .[0].customer, labels: (map(.label) | sort), total: (map(.price) | sum)})
    | sort_by(.total) | map(.total) | sum"#;

/// The orders as JSON, and the sum of all prices.
fn orders(random: &mut Random) -> (String, usize) {
    let (mut orders, mut total) = (Vec::new(), 0);
    for id in 0..ORDERS {
        let mut items = Vec::new();
        for _ in 0..random.between(1, 5) {
            let (article, price) = (random.skewed(1, 8192), random.below(500));
            items.push(format!(r#"{{"article":"article-{article}","price":{price}}}"#));
            total += price;
        }
        let (customer, items) = (random.below(500), items.join(","));
        orders.push(format!(r#"{{"id":{id},"customer":"customer-{customer}","items":[{items}]}}"#));
    }
    (format!("[{}]", orders.join(",")), total)
}

pub fn run(load: Load) -> usize {
    load.on_each_thread(|index| {
        let (text, total) = orders(&mut Random::new(index));
        let functions = jaq_core::funs().chain(jaq_std::base_funs()).chain(jaq_json::funs());
        let arena = Arena::default();
        let modules = Loader::new(jaq_core::defs()).load(&arena, File { code: QUERY, path: () });
        let filter = Compiler::default().with_funs(functions).compile(modules.unwrap()).unwrap();
        let repetitions = load.share(2);
        for _ in 0..repetitions {
            let input = read::parse_single(black_box(text.as_bytes())).unwrap();
            let context = Ctx::<data::JustLut<Val>>::new(&filter.lut, Vars::new([]));
            let sum = filter.id.run((context, input)).map(unwrap_valr).next();
            assert_eq!(sum.unwrap().unwrap().to_string(), total.to_string(), "the sum is wrong");
        }
        repetitions * ORDERS
    })
}
