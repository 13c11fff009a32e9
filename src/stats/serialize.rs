//! A snapshot for `serde`. Deriving it would need an allocator, to flatten the rows.

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::Stats;

struct Rows<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Rows<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

impl Serialize for Stats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // With no `..`, so that a new field cannot be forgotten.
        let Self {
            allocated,
            active,
            committed,
            mapped,
            metadata,
            cached,
            peak_committed,
            reclaimable,
            returned,
            refused,
            fast_path,
            cache_waits,
            detail,
        } = self;
        let mut fields = serializer.serialize_struct("Stats", 14)?;
        fields.serialize_field("allocated", allocated)?;
        fields.serialize_field("active", active)?;
        fields.serialize_field("committed", committed)?;
        fields.serialize_field("mapped", mapped)?;
        fields.serialize_field("metadata", metadata)?;
        fields.serialize_field("cached", cached)?;
        fields.serialize_field("peak_committed", peak_committed)?;
        fields.serialize_field("reclaimable", reclaimable)?;
        fields.serialize_field("returned", returned)?;
        fields.serialize_field("refused", refused)?;
        fields.serialize_field("fast_path", fast_path)?;
        fields.serialize_field("cache_waits", cache_waits)?;
        fields.serialize_field("arenas", &Rows(|| detail.arenas()))?;
        fields.serialize_field("size_classes", &Rows(|| detail.size_classes()))?;
        fields.end()
    }
}
