/*
 * The providers, a row each: its `enum provider_kind`, and the `struct provider_type` that its
 * folder defines. Include it with PROVIDER() defined. Only names are stored, never the numbers.
 */
PROVIDER(PROVIDER_LOCAL, local_type)
PROVIDER(PROVIDER_VAULT, vault_type)
PROVIDER(PROVIDER_NOMAD, nomad_type)
PROVIDER(PROVIDER_CONSUL, consul_type)
