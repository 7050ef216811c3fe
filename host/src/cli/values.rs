//! Parses the enums of `model`, counts of tokens and paths as arguments.

use std::any::TypeId;
use std::fmt::Display;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, PossibleValue, PossibleValuesParser, TypedValueParser};
use strum::{EnumMessage, VariantArray};

use crate::client::typed_path;
pub(super) use crate::model::text::tokens;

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

/// The command line, with every argument that is a path read by [`typed_path`]. A shell leaves
/// the `~` in `--read=~/bin`, and cannot know how a file's accents are spelt.
pub(super) fn parse_with_typed_paths<P: clap::Parser>() -> P {
    fn lenient(command: clap::Command) -> clap::Command {
        let path = PathBufValueParser::new().map(|typed| typed_path("".as_ref(), &typed));
        let read =
            |arg: clap::Arg| match arg.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
                true => arg.value_parser(path.clone()),
                false => arg,
            };
        command.mut_args(read).mut_subcommands(lenient)
    }
    P::from_arg_matches(&lenient(P::command()).get_matches()).unwrap_or_else(|error| error.exit())
}
