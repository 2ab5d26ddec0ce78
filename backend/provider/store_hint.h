/* With VAULT_ADDR set, a secret that was put into the embedded store is sought in Vault. */
#pragma once

/* Notes the store's paths for provider_store_hint(). Blocking, so it is done once, at the start. */
void store_hint_load(const char *state_dir);
