#include "postgres.h"

#include <openssl/ssl.h>
#include <sys/stat.h>

#include "lib/stringinfo.h"
#include "utils/memutils.h"

#include "net/tls_context.h"

struct TlsCache
{
	SSL_CTX *context;
	char *fingerprint;
	MemoryContextCallback cleanup;
};

static void
append_file_version(StringInfo out, const char *path)
{
	struct stat status = {0};

	if (path && stat(path, &status) == 0)
		appendStringInfo(out, "%s %lld %lld %lld.%ld", path, (long long) status.st_ino,
						 (long long) status.st_size, (long long) status.st_ctim.tv_sec,
						 status.st_ctim.tv_nsec);
	appendStringInfoChar(out, '\n');
}

static char *
fingerprint_of(const TlsOptions *options)
{
	const char *system_file = getenv(X509_get_default_cert_file_env());
	const char *paths[] = {
		options->truststore_path, options->crl_path,
		options->keystore_path,	  options->certificate_path,
		options->key_path,		  system_file ? system_file : X509_get_default_cert_file()};
	const char *texts[] = {options->truststore_pem,	   options->truststore_password,
						   options->keystore_password, options->certificate_pem,
						   options->key_pem,		   options->key_password,
						   options->protocols,		   options->cipher_suites};
	StringInfoData out;

	initStringInfo(&out);
	for (size_t i = 0; i < lengthof(paths); i++)
		append_file_version(&out, paths[i]);
	for (size_t i = 0; i < lengthof(texts); i++)
		appendStringInfo(&out, "%s\n", texts[i] ? texts[i] : "");
	appendStringInfo(&out, "%d", options->skip_certificate_check);
	return out.data;
}

static void
release_context(void *argument)
{
	TlsCache *cache = argument;

	SSL_CTX_free(cache->context);
	cache->context = NULL;
}

TlsCache *
tls_cache_create(MemoryContext owner)
{
	TlsCache *cache = MemoryContextAllocZero(owner, sizeof(TlsCache));

	cache->cleanup = (MemoryContextCallback){.func = release_context, .arg = cache};
	MemoryContextRegisterResetCallback(owner, &cache->cleanup);
	return cache;
}

SSL_CTX *
tls_cache_context(TlsCache *cache, const TlsOptions *options, char **error)
{
	char *fingerprint = fingerprint_of(options);

	if (cache->fingerprint)
	{
		if (strcmp(fingerprint, cache->fingerprint) == 0)
			return cache->context;
		pfree(cache->fingerprint);
		cache->fingerprint = NULL;
	}
	release_context(cache);
	cache->context = SSL_CTX_new(TLS_client_method());
	*error = cache->context ? tls_configure(cache->context, options) : pstrdup(tls_library_error());
	if (*error)
		return NULL;
	cache->fingerprint = MemoryContextStrdup(GetMemoryChunkContext(cache), fingerprint);
	return cache->context;
}
