namespace: backup-system
namePrefix: backup-
resources: [../crd, ../rbac, ../manager, ../webhook, ../certmanager]
