//! Searching, ordering and cutting a list.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use drover_model::Id;
use drover_rpc::methods::browse::{Listing, Selection};

use crate::resources::prelude::*;

const PER_PAGE: usize = 50;
const MAX_SEARCH_WORDS: usize = 8;
const MAX_STATES: usize = 16;

/// The words of a search, with their case folded.
pub struct Keywords(Vec<String>);

impl Keywords {
    pub fn new(sieve: &Selection) -> Result<Self, Error> {
        let words: Vec<_> =
            sieve.search.split_whitespace().take(MAX_SEARCH_WORDS + 1).map(fold_case).collect();
        let problem = format!("a search has at most {MAX_SEARCH_WORDS} words");
        require(words.len() <= MAX_SEARCH_WORDS, &problem).map(|()| Self(words))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, id: impl Id, names: &[&str]) -> bool {
        self.0.iter().all(|word| is_in(word, names) || is_id_prefix(word, id))
    }

    pub fn matches_name(&self, names: &[&str]) -> bool {
        self.0.iter().all(|word| is_in(word, names))
    }
}

fn is_in(word: &str, names: &[&str]) -> bool {
    names.iter().any(|name| match name.is_ascii() {
        true => {
            name.as_bytes().windows(word.len()).any(|it| it.eq_ignore_ascii_case(word.as_bytes()))
        }
        false => fold_case(name).contains(word),
    })
}

/// Capitals have one form of a letter where small letters can have two, as for the Greek sigma.
fn fold_case(text: &str) -> String {
    text.to_uppercase()
}

/// A shorter word, such as `db`, would start many IDs by chance.
fn is_id_prefix(word: &str, id: impl Id) -> bool {
    let mut digits = word.chars().filter(|c| *c != '-');
    let own = (0..32).rev().map(|place| (id.bits() >> (4 * place)) as u32 & 0xf);
    digits.clone().count() >= 4
        && own.zip(&mut digits).all(|(own, digit)| digit.to_digit(16) == Some(own))
        && digits.next().is_none()
}

/// Orders names as people do: `web-2` comes before `web-10`.
#[derive(PartialEq, Eq)]
pub struct NaturalOrder<'a>(pub &'a str);

impl NaturalOrder<'_> {
    /// A run of digits is one part, and stands where the digit 0 would. Any other byte is one too.
    fn parts(&self) -> impl Iterator<Item = (u8, usize, &[u8])> {
        let runs = self.0.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| match run[0] {
            b'0'..=b'9' => {
                let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
                (b'0', digits.len(), digits)
            }
            other => (other.to_ascii_lowercase(), 0, &[][..]),
        })
    }
}

impl Ord for NaturalOrder<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.parts().cmp(other.parts()).then_with(|| self.0.cmp(other.0))
    }
}

impl PartialOrd for NaturalOrder<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Counts `found` by state, and shows the page that the caller selects.
pub fn paginate<'a, T: 'a, K: Ord, R: Default>(
    scan: &Scan,
    sieve: &Selection,
    found: impl Iterator<Item = &'a T>,
    state_of: impl Fn(&T) -> &'static str,
    order: impl Fn(&'a T) -> K,
    show: impl Fn(&'a T) -> Option<R>,
) -> Result<Listing<R>, Error> {
    let (mut counts, mut rows) = (BTreeMap::<_, usize>::new(), Vec::new());
    let wanted: Vec<_> = sieve.state.split_terminator(',').take(MAX_STATES + 1).collect();
    require(wanted.len() <= MAX_STATES, &format!("a list takes at most {MAX_STATES} states"))?;
    for row in found {
        let state = state_of(row);
        *counts.entry(state).or_default() += 1;
        let rank = wanted.iter().position(|it| *it == state);
        if rank.is_some() || wanted.is_empty() {
            rows.push(((rank, order(row)), row));
        }
    }
    scan.check_time()?;
    let page = sieve.page.min(rows.len().saturating_sub(1) / PER_PAGE);
    let (matching, by_key) =
        (rows.len(), |a: &((Option<usize>, K), _), b: &((Option<usize>, K), _)| a.0.cmp(&b.0));
    let (start, end) = (page * PER_PAGE, matching.min((page + 1) * PER_PAGE));
    if matching > PER_PAGE {
        rows.select_nth_unstable_by(end - 1, by_key);
        rows[..end].select_nth_unstable_by(start, by_key);
    }
    rows[start..end].sort_unstable_by(by_key);
    Ok(Listing {
        counts: counts.into_iter().map(|(state, count)| (state.to_owned(), count)).collect(),
        matching,
        page,
        per_page: PER_PAGE,
        rows: rows[start..end].iter().filter_map(|(_, row)| show(row)).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_in_names_sort_by_their_value() {
        let sorted = ["a", "n-01", "n-1", "n-1a", "N-2", "n-10", "n-100", "n-99999999999999999999"];
        let mut names = sorted;
        names.reverse();
        names.sort_by_key(|name| NaturalOrder(name));
        assert_eq!(names, sorted);
    }

    #[test]
    fn a_search_ignores_case_in_any_script() {
        for (search, name, is_found) in [
            ("WEB", "my-web", true),
            ("über", "ÜBER-app", true),
            ("ÜBER app", "über-App", true),
            ("ΟΔΟΣ", "οδοσα", true),
            ("οδος", "ΟΔΟΣ", true),
            ("über", "uber", false),
        ] {
            let sieve = Selection { search: search.to_owned(), ..Selection::default() };
            assert_eq!(Keywords::new(&sieve).unwrap().matches_name(&[name]), is_found, "{search}");
        }
    }
}
