//! Real programs that coreheap is not tuned on, to show whether its gains carry over. Each returns
//! its number of operations.

pub mod graphql;
pub mod jq;
pub mod shaders;
