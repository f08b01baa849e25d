//! Variables that look like a setting's, but that nothing reads.

use super::settings::NAMES;

const PREFIX: &str = "CLSTASH_";

/// Variables that are no settings: those of the layer, `run`, the build and the tests.
const OTHERS: [&str; 3] = ["CONFIG", "LAYER", "LAYER_FILE"];
const OTHER_STARTS: [&str; 4] = ["RUN_", "WORKER_", "TEST_", "BENCH_"];

/// A variable that is set, and the one that was probably meant.
#[derive(Debug, PartialEq, Eq)]
pub struct Typo {
    /// The name that is set.
    pub given: String,
    /// The name of the setting's variable.
    pub meant: String,
}

/// The mistyped variables of this process. A name that resembles no setting is passed over, since
/// Kubernetes sets `CLSTASH_PORT` and the like wherever a service is called `clstash`.
pub fn mistyped_variables() -> Vec<Typo> {
    let set = std::env::vars_os().filter(|(_, value)| !value.is_empty());
    set.filter_map(|(name, _)| typo(name.to_str()?)).collect()
}

fn typo(given: &str) -> Option<Typo> {
    let upper = given.to_ascii_uppercase();
    let name = upper.strip_prefix(PREFIX)?;
    if OTHER_STARTS.iter().any(|start| name.starts_with(start)) {
        return None;
    }
    let known = NAMES.iter().chain(&OTHERS).map(|known| known.to_ascii_uppercase());
    let (_, nearest) = known.filter_map(|known| Some((distance(name, &known)?, known))).min()?;
    let meant = format!("{PREFIX}{nearest}");
    (meant != given).then(|| Typo { given: given.to_owned(), meant })
}

/// How many letters apart two names are, if one is a slip for the other or has a word more.
fn distance(given: &str, known: &str) -> Option<usize> {
    let edits = strsim::damerau_levenshtein(given, known);
    let is_slip = edits <= if known.len() <= 5 { 1 } else { 2 };
    let has_words_of =
        |long: &str, short: &str| format!("_{long}_").contains(&format!("_{short}_"));
    (is_slip || has_words_of(given, known) || has_words_of(known, given)).then_some(edits)
}

#[cfg(test)]
mod tests {
    use super::typo;

    #[test]
    fn a_near_name_is_given_the_one_meant() {
        for (given, meant) in [
            ("CLSTASH_MAXSIZE", "CLSTASH_MAX_SIZE"),
            ("CLSTASH_READ_DIR", "CLSTASH_READ_DIRS"),
            ("CLSTASH_CACHE_DIR", "CLSTASH_DIR"),
            ("CLSTASH_LOG_LEVEL", "CLSTASH_LOG"),
            ("CLSTASH_SIZE", "CLSTASH_MAX_SIZE"),
            ("CLSTASH_TOEKN", "CLSTASH_TOKEN"),
            ("clstash_mode", "CLSTASH_MODE"),
        ] {
            assert_eq!(typo(given).unwrap().meant, meant);
        }
    }

    #[test]
    fn settings_and_other_programs_variables_are_no_typos() {
        let names = "CLSTASH_REMOTE_TIMEOUT CLSTASH_CONFIG CLSTASH_LAYER CLSTASH_RUN_LAYERS CLSTASH \
                     CLSTASH_PORT CLSTASH_SERVICE_HOST CLSTASH_PORT_8080_TCP_ADDR CCACHE_DIR";
        assert_eq!(names.split(' ').find_map(typo), None);
    }
}
