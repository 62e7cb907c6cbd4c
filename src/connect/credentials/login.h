/* Authenticates connections, and keeps credentials that expire fresh. */
#ifndef CONNECT_CREDENTIALS_LOGIN_H
#define CONNECT_CREDENTIALS_LOGIN_H

#include "settings/settings.h"
#include "kafka/client/transport.h"
#include "net/http.h"

typedef struct LoginManager LoginManager;

/* NULL, leaving the authenticator alone, without SASL.  Lasts as long as the network. */
extern LoginManager *login_create(const Network *network, Http *http, const Settings *settings,
								  KafkaAuthenticator *authenticator);

/* After each wait and http_poll(). */
extern void login_poll(LoginManager *login);

#endif
