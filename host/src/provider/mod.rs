//! What each kind of model service expects: routes, credentials and listings.
