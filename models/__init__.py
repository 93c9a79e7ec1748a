"""The model bundles that ship with Rimewatch."""
