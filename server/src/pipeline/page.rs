//! What all lists share: their order and their pages.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::Arc;

use drover_model::{Id, Index, Namespace};
use drover_rpc::Error;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::Scan;

/// The most characters in a name. Repeating the highest one this often sorts after any name.
const MAX_NAME_CHARS: usize = 128;
/// A page token travels in a header, and is made of names, which may hold any character.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b' ').add(b'\'');

pub struct Page<T> {
    pub items: Vec<T>,
    /// Percent-encoded. It is empty on the last page.
    pub(super) next_token: String,
}

/// A row as the caller sees it, or `None` if it is not to be listed.
pub type Listed<T> = Result<Option<T>, Error>;

impl Scan {
    /// Takes a page from the front of `rows`, or from their back. They are in order, and begin or
    /// end at the caller's token.
    pub fn page<R: Copy, T>(
        &self,
        mut rows: impl DoubleEndedIterator<Item = R>,
        token: impl Fn(R) -> String,
        show: impl Fn(R) -> Listed<T>,
    ) -> Result<Page<T>, Error> {
        let (per_page, mut items) = (self.options.per_page as usize, Vec::new());
        while let Some(row) = if self.options.reverse { rows.next_back() } else { rows.next() } {
            self.check_time()?;
            let Some(item) = show(row)? else { continue };
            if per_page > 0 && items.len() == per_page {
                let next_token = utf8_percent_encode(&token(row), ESCAPED).to_string();
                return Ok(Page { items, next_token });
            }
            items.push(item);
        }
        Ok(Page { items, next_token: String::new() })
    }

    /// For rows that have no index in the list's order: it sorts them by their tokens.
    pub fn sorted_page<R: Copy, T>(
        &self,
        rows: impl Iterator<Item = R>,
        token: impl Fn(R) -> String,
        show: impl Fn(R) -> Listed<T>,
    ) -> Result<Page<T>, Error> {
        let (from, mut ahead) = (self.token(), Vec::new());
        for row in rows {
            self.check_time()?;
            let own = token(row);
            if from.is_empty() || if self.options.reverse { *own <= *from } else { *own >= *from } {
                ahead.push((own, row));
            }
        }
        // The rows may have come from a walk, which ends early when the time runs out.
        self.check_time()?;
        ahead.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        self.page(ahead.iter().map(|(_, row)| *row), token, show)
    }

    /// From the oldest to the newest, or by ID if the caller gives a prefix.
    pub fn page_by_age<'a, I: Id, R: 'a, T, Aged, Prefixed>(
        &self,
        by_age: impl Fn(RangeInclusive<(Index, I)>) -> Aged,
        by_id: impl Fn(RangeInclusive<I>) -> Prefixed,
        age: impl Fn(&R) -> (Index, I),
        show: impl Fn(&'a Arc<R>) -> Listed<T>,
    ) -> Result<Page<T>, Error>
    where
        Aged: DoubleEndedIterator<Item = &'a Arc<R>>,
        Prefixed: DoubleEndedIterator<Item = &'a Arc<R>>,
    {
        if !self.options.prefix.is_empty() {
            let rows = self.id_range()?.into_iter().flat_map(by_id);
            return self.page(rows, |row| age(row).1.to_string(), show);
        }
        let all = (0, I::from_bits(0))..=(Index::MAX, I::from_bits(u128::MAX));
        let ages = self.rest_of(all, |token| {
            let (index, id) = token.split_once('.')?;
            Some((index.parse().ok()?, id.parse().ok()?))
        })?;
        self.page(ages.into_iter().flat_map(by_age), |row| age_token(age(row)), show)
    }

    /// The IDs that have the prefix and are yet to be listed.
    pub fn id_range<I: Id>(&self) -> Result<Option<RangeInclusive<I>>, Error> {
        let all = I::with_prefix(&self.options.prefix);
        all.map_or(Ok(None), |all| self.rest_of(all, |token| token.parse().ok()))
    }

    /// The same for names within namespaces. For all namespaces, the range ignores the prefix.
    pub fn name_range<K: Ord>(
        &self,
        key: impl Fn(Namespace, String) -> K,
    ) -> Result<Option<RangeInclusive<K>>, Error> {
        let (namespace, prefix) = (&self.options.namespace, &self.options.prefix);
        let last = String::from(char::MAX).repeat(MAX_NAME_CHARS);
        let all = if &**namespace == Namespace::ALL {
            key(Namespace::default(), String::new())..=key(last.into(), String::new())
        } else {
            key(namespace.clone(), prefix.clone())..=key(namespace.clone(), prefix.clone() + &last)
        };
        self.rest_of(all, |token| {
            token.split_once('.').map(|(namespace, name)| key(namespace.into(), name.into()))
        })
    }

    fn token(&self) -> Cow<'_, str> {
        percent_decode_str(&self.options.next_token).decode_utf8_lossy()
    }

    /// The part of `all` from the caller's page token onward, if any is left.
    fn rest_of<K: Ord>(
        &self,
        all: RangeInclusive<K>,
        parse: impl FnOnce(&str) -> Option<K>,
    ) -> Result<Option<RangeInclusive<K>>, Error> {
        let token = self.token();
        if token.is_empty() {
            return Ok(Some(all));
        }
        let foreign = || Error::invalid("invalid next_token: it is not one of this list's");
        let (from, (first, last)) = (parse(&token).ok_or_else(foreign)?, all.into_inner());
        let rest =
            if self.options.reverse { first..=last.min(from) } else { first.max(from)..=last };
        Ok(Some(rest).filter(|rest| !rest.is_empty()))
    }
}

/// As text it sorts from the oldest to the newest.
pub fn age_token((create_index, id): (Index, impl Id)) -> String {
    format!("{create_index:020}.{id}")
}

pub fn name_token(namespace: &Namespace, name: &str) -> String {
    format!("{namespace}.{name}")
}
