//! Parses the enums of `model` as arguments.

use std::fmt::Display;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use strum::{EnumMessage, VariantArray};

/// Takes any case of `T` by its name. Each case's doc comment is its help.
pub(super) fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + EnumMessage + Display + Copy + Send + Sync + 'static,
    &'static str: From<T>,
{
    let describe = |case: &T| {
        let help = case.get_documentation().map(|text| text.trim_end_matches('.'));
        help.into_iter().fold(PossibleValue::new(<&str>::from(*case)), PossibleValue::help)
    };
    PossibleValuesParser::new(T::VARIANTS.iter().map(describe)).try_map(|name| {
        let named = T::VARIANTS.iter().find(|case| case.to_string().eq_ignore_ascii_case(&name));
        named.copied().ok_or("it is none of the possible values")
    })
}
