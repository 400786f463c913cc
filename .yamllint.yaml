# For the YAML that users copy: the library, and what `flow init` writes.
rules:
  line-length:
    max: 110
    allow-non-breakable-words: false
  indentation:
    spaces: 2
  anchors: enable
  colons: enable
  commas: enable
  hyphens: enable
  key-duplicates: enable
  new-line-at-end-of-file: enable
  trailing-spaces: enable
