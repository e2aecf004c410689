description: Fills in everything.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {version: null, volumeSize: null, resources: null}}
    expect: {object: {spec: {version: "13", volumeSize: 1G}}}
---
description: Gives MySQL its version.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {type: mysql, version: null}}
    expect: {object: {spec: {version: 5.7.26}}}
---
description: Gives Redis no version.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {type: redis, version: null}}
    expect: {object: {spec: {version: null}}}
---
description: Fills in an empty volume size.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {volumeSize: ""}}
    expect: {object: {spec: {volumeSize: 1G}}}
---
description: Fills in limits alone.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {resources: {limits: null}}}
    expect: {object: {spec: {resources: {limits: {cpu: 250m, memory: 500M}}}}}
---
description: Fills in requests alone.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {resources: {requests: null}}}
    expect: {object: {spec: {resources: {requests: {cpu: 10m, memory: 50M}}}}}
---
description: Keeps the user's values.
steps:
  - create: {file: ../fixtures/database.yaml}
    expect: {object: {spec: {version: "14", volumeSize: 10G}}}
---
description: Puts back a removed version.
given:
  - file: ../fixtures/database.yaml
steps:
  - patch: kls/db
    merge: {spec: {version: null}}
    expect: {object: {spec: {version: "13"}}}
---
description: Adds nothing to a service that is being deleted.
given:
  - file: ../fixtures/database.yaml
    merge: {metadata: {finalizers: [example.com/backup]}, spec: {volumeSize: null}}
    bypass: true
steps:
  - delete: kls/db
  - patch: kls/db
    merge: {metadata: {finalizers: null}}
    expect: {object: {spec: {volumeSize: null}}}
