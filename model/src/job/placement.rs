//! What a job says about where it runs.

use crate::schema::Preset::Number;
use crate::schema::closed_blocks;

closed_blocks! {
    pub struct Constraint {
        l_target: String as "LTarget", hcl("attribute");
        operand: String as "Operand", hcl("operator");
        r_target: String as "RTarget", hcl("value");
    } input {
        bool as "distinct_hosts", hcl("distinct_hosts"), shorthand;
        String as "distinct_property", hcl("distinct_property"), shorthand;
        String as "regexp", hcl("regexp"), shorthand;
        String as "version", hcl("version"), shorthand;
        String as "semver", hcl("semver"), shorthand;
        String as "set_contains", hcl("set_contains"), shorthand;
        String as "set_contains_all", hcl("set_contains_all"), shorthand;
        String as "set_contains_any", hcl("set_contains_any"), shorthand;
    }

    pub struct Affinity {
        l_target: String as "LTarget", hcl("attribute");
        operand: String as "Operand", hcl("operator");
        r_target: String as "RTarget", hcl("value");
        weight: i8 as "Weight", hcl("weight"), file_range(-128, 127), optional, or(Number(50));
    } input {
        String as "regexp", hcl("regexp"), shorthand;
        String as "version", hcl("version"), shorthand;
        String as "semver", hcl("semver"), shorthand;
        String as "set_contains", hcl("set_contains"), shorthand;
        String as "set_contains_all", hcl("set_contains_all"), shorthand;
        String as "set_contains_any", hcl("set_contains_any"), shorthand;
    }

    pub struct Spread {
        attribute: String as "Attribute", hcl("attribute"), diff_key;
        weight: i8 as "Weight", hcl("weight"), file_range(-128, 127), optional, or(Number(50));
        spread_target: Vec<SpreadTarget> as "SpreadTarget", hcl("target");
    }

    pub struct SpreadTarget {
        value: String as "Value", label;
        percent: u8 as "Percent", hcl("percent"), file_range(0, 255);
    }
}
